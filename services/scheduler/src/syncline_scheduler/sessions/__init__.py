"""Starting, listing and ending the sessions of browsers and of `syncline login`."""
