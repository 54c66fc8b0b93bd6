"""Every choice that pgfit makes for the user: inputs, network, loss, optimizer and schedule."""
