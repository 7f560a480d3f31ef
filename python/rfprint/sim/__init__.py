"""The simulated bench. It makes samples; nothing that receives or judges may import it."""
