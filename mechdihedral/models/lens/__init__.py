"""TransformerLens's transformers as `Model`s: `hooked` for its version 3, and `bridged` for its version 4."""
