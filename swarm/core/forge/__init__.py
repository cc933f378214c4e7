"""What issues and pull requests mean for the ledger, and what swarm says in them."""
