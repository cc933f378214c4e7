"""Two forges on loopback behind one face: a real Gitea, and a GitHub that is held to its OpenAPI description."""
