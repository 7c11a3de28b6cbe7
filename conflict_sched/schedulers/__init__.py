"""What a scheduler sees, and the policies by which it decides."""
