"""Getting incidents to the alerts topic and to Alertmanager."""
