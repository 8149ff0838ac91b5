"""The central service: it answers clients through a broker, on behalf of one store."""
