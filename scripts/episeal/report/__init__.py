"""What people read: report.html and the dataset card."""
