"""Long-lived work in the resident: processes, terminals and sockets."""
