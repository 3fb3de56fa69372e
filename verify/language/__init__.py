"""From `.lay` text to the model: names, types, spans and diagnostics."""
