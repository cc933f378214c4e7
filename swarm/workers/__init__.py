"""The worker loop: claim a task, do or review it, hand it on."""
