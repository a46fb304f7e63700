"""What each column means, whatever the type in which it is stored."""
