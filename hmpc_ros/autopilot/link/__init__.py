"""From bytes on a socket or a serial port to the messages of one vehicle."""
