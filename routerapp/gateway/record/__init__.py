"""What a worker does with the logs after the calls: sealing, delivery and retention."""
