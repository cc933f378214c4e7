"""What a person can see and do, written once for every front end."""
