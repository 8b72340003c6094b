"""The kiosk's screens, one blueprint to a module. See kiosk.app for what a module may offer."""
