"""Verifications: asked for, nightly, and what they have found."""
