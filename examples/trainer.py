"""transformers' Trainer, tuned, ablated and ready to export: gele-ray sweep examples/trainer.py"""

import torch
import transformers as hf
from ray import tune

from gele_ray import Search, Study, leave_one_out
from gele_ray.data import distant_cue
from gele_ray.models import from_function


def load(folder, device):
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder).to(device)
    options = {"padding": True, "truncation": True, "return_tensors": "pt"}
    return torch.no_grad()(lambda texts: model(**tokenizer(texts, **options).to(device)).logits)


def train(run, encoder="sentence-transformers/all-MiniLM-L6-v2", lr=1e-4, warmup=0.1, epochs=3):
    class Check(hf.TrainerCallback):
        def on_epoch_end(self, args, state, control, **_):
            trainer.save_model()
            control.should_training_stop |= not run.check(load(run.folder, run.device))

    hf.logging.disable_progress_bar()
    tokenizer, classes = hf.AutoTokenizer.from_pretrained(encoder), len(run.classes)
    model = hf.AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=classes)
    pairs = zip(run.texts, run.labels, strict=True)
    rows = [{**tokenizer(text, truncation=True), "label": label} for text, label in pairs]
    recipe = {"learning_rate": lr, "warmup_steps": warmup, "num_train_epochs": epochs}
    others = {"seed": run.seed, "use_cpu": run.device == "cpu", "disable_tqdm": True}
    args = hf.TrainingArguments(run.folder, save_strategy="no", **recipe, **others)
    trainer = hf.Trainer(model, args, None, rows, processing_class=tokenizer, callbacks=[Check])
    trainer.train()
    return load(run.folder, run.device)


study = Study(
    datasets=[distant_cue(400)],  # or labelled_texts("tickets.csv")
    models=leave_one_out(from_function(train, load), warmup=0),
    search=Search({"lr": tune.loguniform(2e-5, 3e-4)}, trials=6, prune=True),
    seeds=3,
)
