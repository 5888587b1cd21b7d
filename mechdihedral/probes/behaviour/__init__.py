"""Probes of what the model does: its scores, its logits, and the effect of interventions."""
