"""GitHub's REST API: Actions runs, pull requests, the report's comment and the bot."""
