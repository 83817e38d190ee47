"""What experiments leave behind, and how it is found again."""
