"""The bundled labellers' model: low-rank adapters on a frozen encoder, one pass per sentence."""
