from fastapi import FastAPI, HTTPException

from quotes.agent import UnclearQuestion, answer

app = FastAPI(title="Quotes")


@app.get("/quote")
def quote(question: str) -> dict:
    try:
        return {"answer": answer(question)}
    except UnclearQuestion as unclear:
        raise HTTPException(422, str(unclear)) from unclear
