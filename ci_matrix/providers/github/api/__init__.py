"""GitHub: Actions, pull requests, the comment and the bot."""
