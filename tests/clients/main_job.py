"""The main job through the Python client: the agent's part blocks, and the people's is async."""

import asyncio
import pathlib
import sys

import deskbox

url, operator_token, auditor_token = sys.argv[1:]


async def release(id: str) -> None:
    async with deskbox.AsyncClient(token=operator_token) as operator:
        session = operator.session(id)
        async with session.events(timeout=60) as events:
            async for event in events:
                if event["type"] == "download.held":
                    await session.release_download(event["data"]["id"])
                    break
    async with deskbox.AsyncClient() as agent:
        await agent.session(id).upload_file("copy.bin", "big.bin")
        await agent.session(id).download_file("copy.bin", "copy.bin")


async def audit(id: str, seq: int) -> None:
    async with deskbox.AsyncClient(token=auditor_token) as auditor:
        assert (await auditor.verify_replay(id))["verdict"] == "intact"
        pathlib.Path("frame.png").write_bytes(await auditor.replay_frame(id, seq=seq))
        numbers = [event["seq"] async for event in auditor.list_replay_events(id, limit=3)]
        assert numbers == list(range(1, len(numbers) + 1)) and len(numbers) > 10


with deskbox.Client() as agent, agent.create_session(url=url) as session:
    events = session.events(timeout=60)
    session.click(250, 160)
    seen = session.type("Grüße\n", observe=True)["screenshot"]

    with deskbox.Client(token=operator_token) as operator, operator.events(timeout=60) as feed:
        operator.session(session.id).takeover()
        try:
            session.click(250, 320)
            sys.exit("the agent clicked during a takeover")
        except deskbox.errors.HumanInControl as error:
            assert (error.status, error.performed) == (409, "no")
        operator.session(session.id).handback(note="Go on")
        assert any(event["type"] == "control.handback" for event in feed)

    assert "Go on" in session.click(250, 320)["notices"][0]["message"]
    asyncio.run(release(session.id))
    pathlib.Path("report.csv").write_bytes(session.read_file("Downloads/report.csv"))
    session.upload_file("Uploads/a b&c.bin", "copy.bin")
    assert [item["name"] for item in session.list_folder("Uploads")["items"]] == ["a b&c.bin"]
    session.download_file("Uploads/a b&c.bin", "back.bin")
    session.write_file("run", "echo é", mode="0755")
    assert session.exec("./run")["stdout"] == "é\n"

assert [event["type"] for event in events][-1] == "session.ended"
asyncio.run(audit(session.id, seen["seq"]))
print(session.id)
