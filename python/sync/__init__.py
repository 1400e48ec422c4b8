"""The sandbox's side of a sync. It looks and acts as the host tells it, and decides nothing."""
