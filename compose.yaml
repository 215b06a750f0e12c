# A small cluster and a bucket on one machine. See docs/cluster.md.
#
#   export MINIO_PASSWORD=$(openssl rand -hex 16)
#   docker compose up --build --detach
#   docker compose run --rm driver
name: iou-batch

x-scorer: &scorer
  image: iou-batch
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  environment:
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: iou-batch
    AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?choose one of 8 characters or more}

services:
  scheduler:
    <<: *scorer
    build: .
    entrypoint: [dask, scheduler]
    environment: {}
    # Only the dashboard: whoever reaches the scheduler's own port can run code on the workers.
    ports: ["127.0.0.1:8787:8787"]

  worker:
    <<: *scorer
    entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    depends_on: [scheduler]
    deploy:
      replicas: 2

  driver:
    <<: *scorer
    profiles: [driver]
    command:
      - run
      - /opt/iou-batch/jobs/demo.toml
      - --scheduler=tcp://scheduler:8786
      - --output=s3://iou-batch/demo
    depends_on:
      worker: { condition: service_started }
      bucket: { condition: service_completed_successfully }

  bucket:
    <<: *scorer
    entrypoint:
      - python
      - -c
      - import s3fs; s3fs.S3FileSystem().makedirs("iou-batch", exist_ok=True)
    restart: on-failure:10 # until MinIO answers
    depends_on: [minio, scheduler]

  minio:
    image: ${MINIO_IMAGE:-minio/minio}
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: iou-batch
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?choose one of 8 characters or more}
    ports: ["127.0.0.1:9000:9000"]
    volumes: [bucket:/data]

volumes:
  bucket:
