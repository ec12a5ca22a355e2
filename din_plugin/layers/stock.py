"""Two of DeepCTR's layers leave an argument out of their config, and so change when they are
copied or reloaded. `regularize` uses these in their place."""

from __future__ import annotations

from typing import Any

from din_plugin._deepctr import register

from deepctr import layers


@register
class InteractingLayer(layers.InteractingLayer):
    def get_config(self) -> dict[str, Any]:
        return {**layers.InteractingLayer.get_config(self), "scaling": self.scaling}


@register
class CIN(layers.CIN):
    def get_config(self) -> dict[str, Any]:
        return {**layers.CIN.get_config(self), "l2_reg": self.l2_reg}


REPLACEMENTS = {layers.InteractingLayer: InteractingLayer, layers.CIN: CIN}
