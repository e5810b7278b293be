"""The server itself: connections, locks, migrations, backups and the embedded one."""
