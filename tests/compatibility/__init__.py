"""What each release promised, and the means to hold a later build to it."""
