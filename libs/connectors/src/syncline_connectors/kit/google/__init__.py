"""What Google's APIs share: signing in, errors, pages, and how people are identified."""
