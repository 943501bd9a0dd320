//! What a session-era client may say of itself, and be asked.

use super::*;

#[tokio::test]
async fn large_capabilities_are_refused_and_a_long_name_is_cut() {
    let (upstream, gateway) = start(Era::Strict, "").await;
    let greet = async |size, text: String| {
        let capabilities: Value = padded(json!({"experimental": {"a": "@"}}), size).parse().unwrap();
        let info = json!({"name": text, "version": text});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info});
        gateway.stateless().post(request("initialize", params)).await
    };
    assert_eq!(greet(2049, filler(1)).await.message(), "`capabilities` is larger than 2048 bytes");
    for (text, kept) in [(filler(100), 100), (filler(MIB), 100), (filler(99) + "é", 99)] {
        let reply = greet(2048, text).await;
        assert_serves(&gateway.stateless().with("mcp-session-id", reply.header("mcp-session-id"))).await;
        let told = &upstream.calls().pop().unwrap().json["params"]["_meta"]["io.modelcontextprotocol/clientInfo"];
        assert_eq!(*told, json!({"name": filler(kept), "version": filler(kept)}));
    }
}

#[tokio::test]
async fn a_call_may_take_64_rounds_and_a_round_64_questions() {
    let (upstream, gateway) = start(Era::Strict, "").await;
    upstream.intercept(|seen| {
        let params = &seen.json["params"];
        let (round, count) =
            (params["requestState"].as_str().map_or(0, str::len), params["arguments"]["questions"].as_u64()?);
        let questions: Value = (0..count).map(|key| (key.to_string(), json!({"method": "roots/list"}))).collect();
        let again =
            json!({"resultType": "input_required", "requestState": filler(round + 1), "inputRequests": questions});
        Some(answer(seen, if params["arguments"]["rounds"] == round { json!({"content": []}) } else { again }))
    });
    let client = gateway.session().await;
    let call = async |rounds, questions| {
        client.converse("up_odd", json!({"rounds": rounds, "questions": questions}), json!({"roots": []})).await
    };
    for (rounds, questions, asked, cause) in [(65, 1, 64, "more than 64 times"), (1, 65, 0, "more than 64 questions")] {
        let (reply, questions) = call(rounds, questions).await;
        assert_has(reply.message(), cause);
        assert_eq!(questions.len(), asked);
    }
    for (rounds, questions) in [(64, 1), (1, 64)] {
        let (reply, asked) = call(rounds, questions).await;
        assert_eq!((&reply.result()["content"], asked.len()), (&json!([]), 64));
    }
}
