from iou_batch.cli import main

if __name__ == "__main__":
    main()
