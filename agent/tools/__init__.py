"""What people look at and set up with: the view, the doctor, inspection and the demo."""
