"""Networks as the transformers library defines them, with plain tensors in and out."""

import transformers
from torch import Tensor, nn


class Bert(nn.Module):
    """With no arguments, BERT-base."""

    def __init__(self, **shape: int) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(**shape))

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> tuple[Tensor, ...]:
        outputs = self.bert(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return outputs.last_hidden_state, outputs.pooler_output


class OfImages(nn.Module):
    def __init__(self, model: nn.Module, *outputs: str) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        results = self.model(pixel_values=image)
        return tuple(getattr(results, name) for name in self.outputs)


def bert() -> nn.Module:
    return Bert()


def minilm() -> nn.Module:
    return Bert(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)


def clip() -> nn.Module:
    """The image encoder of ViT-B/32."""
    model = transformers.CLIPVisionModelWithProjection(transformers.CLIPVisionConfig())
    return OfImages(model, "image_embeds")


def detr() -> nn.Module:
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    model = transformers.DetrForObjectDetection(config)
    return OfImages(model, "logits", "pred_boxes")


def segformer() -> nn.Module:
    """B0, with ADE20K's classes."""
    config = transformers.SegformerConfig(num_labels=150)
    model = transformers.SegformerForSemanticSegmentation(config)
    return OfImages(model, "logits")
