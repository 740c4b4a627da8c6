"""`episeal review`: a page on which to watch a release's episodes and edit the review sheet."""
