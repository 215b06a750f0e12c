"""Connecting to S3, and telling its failures apart."""

from typing import Any

import botocore.exceptions as boto
import s3fs

from iou_batch.errors import InputError, IouBatchError, RunError
from iou_batch.job.settings import Storage
from iou_batch.storage.filesystem import REQUESTS_IN_FLIGHT

ATTEMPTS = 5


def connect(settings: Storage) -> Any:
    """s3fs keeps one instance for equal arguments. Keys come from the usual AWS chain."""
    return s3fs.S3FileSystem(
        anon=bool(settings.anon),
        endpoint_url=settings.endpoint_url,
        requester_pays=bool(settings.requester_pays),
        default_cache_type="none",  # read-ahead fetches the columns that we skip
        use_listings_cache=False,  # it would hide new and changed keys
        config_kwargs={
            "max_pool_connections": 2 * REQUESTS_IN_FLIGHT,
            "retries": {"mode": "standard", "total_max_attempts": ATTEMPTS},
        },
        **({"profile": settings.profile} if settings.profile else {}),
    )


def explain(error: Exception, path: str, action: str) -> IouBatchError | None:
    """Our error for one of S3's. It quotes no reply, since a reply can echo credentials."""
    cause = error.__cause__ if isinstance(error.__cause__, boto.ClientError) else error
    cannot = f"Cannot {action} {path}:"
    match cause:
        case s3fs.utils.FileExpired():
            return RunError(f"{path} changed while the job was reading it. Run the job again.")
        case boto.NoCredentialsError() | boto.PartialCredentialsError():
            return RunError(
                f"{cannot} no AWS credentials were found. Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or storage.profile; a public bucket takes anon = true."
            )
        case boto.ProfileNotFound():
            return InputError(f"{cannot} {cause}. Check storage.profile.")
        case boto.ConnectionError() | boto.HTTPClientError():
            return RunError(
                f"{cannot} the S3 endpoint does not answer ({type(cause).__name__}). "
                "Check storage.endpoint_url or AWS_ENDPOINT_URL, and the network."
            )
        case boto.ClientError():
            return _explain_reply(cause.response, cannot)
        case boto.BotoCoreError():
            return RunError(f"{cannot} {cause}")
        case ValueError() if "endpoint" in str(cause):
            return InputError(f"{cannot} storage.endpoint_url is not an http:// or https:// URL.")
    return None


def _explain_reply(reply: dict[str, Any], cannot: str) -> IouBatchError | None:
    code = reply.get("Error", {}).get("Code", "")
    status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if code == "NoSuchBucket":
        return RunError(f"{cannot} the bucket does not exist.")
    if status == 404:
        return None
    if status in (401, 403):
        return RunError(
            f"{cannot} access is denied ({code}). Check the credentials and the bucket's policy; "
            "some buckets need storage.anon or storage.requester_pays."
        )
    return RunError(f"{cannot} the S3 endpoint answered {status} {code}.")
