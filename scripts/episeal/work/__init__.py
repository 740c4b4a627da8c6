"""What a step gives to a kind of dataset, and what it gets back."""
