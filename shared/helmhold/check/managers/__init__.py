"""What a change to each manager's objects does to its releases. To add a manager, list it in `kinds`."""
