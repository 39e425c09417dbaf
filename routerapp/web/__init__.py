"""What the admin and the pages for members share."""
