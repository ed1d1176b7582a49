"""Single sign-on by OpenID Connect. Only the scheduler talks to the provider."""
