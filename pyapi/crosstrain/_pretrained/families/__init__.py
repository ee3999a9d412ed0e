"""The architectures, by the model_type of their config.json."""

from crosstrain._pretrained.families import bert, distilbert, gpt2, llama, resnet, vit

FAMILIES = {
    "bert": bert.BERT,
    "distilbert": distilbert.DISTILBERT,
    "gpt2": gpt2.GPT2,
    "llama": llama.LLAMA,
    "qwen2": llama.QWEN2,
    "resnet": resnet.RESNET,
    "roberta": bert.ROBERTA,
    "vit": vit.VIT,
    "xlm-roberta": bert.XLM_ROBERTA,
}
TIMM = resnet.TIMM_RESNET
