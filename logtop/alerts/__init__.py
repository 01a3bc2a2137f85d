"""Evaluates alert rules as a log is read, and sends their events to webhooks, chats and commands."""
