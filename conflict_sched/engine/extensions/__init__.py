"""The policy families' rules on the cell's side. Each has `extend(draft) -> Extension | None`."""
