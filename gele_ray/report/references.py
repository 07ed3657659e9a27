"""The works that a methods paragraph may cite, by the words in which it cites them."""

TITLES = {
    "Akiba et al. 2019": "Optuna: A Next-generation Hyperparameter Optimization Framework",
    "Bergstra et al. 2011": "Algorithms for Hyper-Parameter Optimization",
    "Büyüköz et al. 2020": "Analyzing ELMo and DistilBERT on Socio-political News Classification",
    "Holm 1979": "A Simple Sequentially Rejective Multiple Test Procedure",
    "Hu and Liu 2004": "Mining and Summarizing Customer Reviews",
    "Hu et al. 2022": "LoRA: Low-Rank Adaptation of Large Language Models",
    "Hürriyetoğlu et al. 2019": "Overview of CLEF 2019 Lab ProtestNews",
    "Kingma and Ba 2015": "Adam: A Method for Stochastic Optimization",
    "Loshchilov and Hutter 2019": "Decoupled Weight Decay Regularization",
    "Niu et al. 2019": (
        "Enhancing Local Feature Extraction with Global Representation for Neural Text "
        "Classification"
    ),
    "Pang and Lee 2005": (
        "Seeing Stars: Exploiting Class Relationships for Sentiment Categorization with Respect "
        "to Rating Scales"
    ),
    "Pedregosa et al. 2011": "Scikit-learn: Machine Learning in Python",
    "Peters et al. 2018": "Deep Contextualized Word Representations",
    "Reimers and Gurevych 2019": "Sentence-BERT: Sentence Embeddings using Siamese BERT-Networks",
    "Tunstall et al. 2022": "Efficient Few-Shot Learning Without Prompts",
    "Wolf et al. 2020": "Transformers: State-of-the-Art Natural Language Processing",
    "Zeiler 2012": "ADADELTA: An Adaptive Learning Rate Method",
    "Zhang et al. 2015": "Character-level Convolutional Networks for Text Classification",
}


def references_in(text: str) -> str:
    """Lists the works that the text cites; empty if there are none."""
    cited = [f"{work}: {title}." for work, title in TITLES.items() if work in text]
    return " ".join(["References.", *cited]) if cited else ""
