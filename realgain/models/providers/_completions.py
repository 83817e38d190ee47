"""The Chat Completions and Embeddings protocol, which OpenAI, DeepSeek and many servers speak."""

from realgain.models.endpoint import Reply, Request, TransientError
from realgain.models.faults import complaint
from realgain.models.providers._connection import Json, SdkConnection, Settings

_FINISHED_EARLY = ("insufficient_system_resource", "aborted", "abort", "error")


class CompletionsConnection(SdkConnection[Settings]):
    sdk_name = "openai"
    client_name = "AsyncOpenAI"

    def chat_body(self, request: Request) -> Json:
        raise NotImplementedError

    async def chat(self, request: Request, seed: int) -> Reply:
        completion = await self.post("/chat/completions", self.chat_body(request))
        # Gateways report a failure behind them in a 200.
        if completion.get("error"):
            said = complaint(str(completion["error"]), self.key)
            raise TransientError(f"{self.settings.name}: {said}")
        choice = completion["choices"][0]
        finish = choice.get("finish_reason")
        if finish in _FINISHED_EARLY:
            raise TransientError(f"{self.settings.name} did not finish ({finish})")
        if finish == "content_filter":
            raise self.declined("content filter")
        if choice["message"].get("refusal"):
            raise self.declined("refusal")
        usage = completion.get("usage") or {}
        details = usage.get("prompt_tokens_details") or {}
        return Reply(
            text=choice["message"].get("content") or "",
            model=completion.get("model") or self.settings.model,
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=usage.get("completion_tokens"),
            cached_tokens=usage.get("prompt_cache_hit_tokens") or details.get("cached_tokens") or 0,
            cut_off=finish == "length",
        )
