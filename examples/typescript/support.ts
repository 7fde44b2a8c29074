// A support bot behind `krites serve --upstream`. docs/http.md says how to start the server.
//   npm install && npm start
import OpenAI from "openai";

const server = process.env.KRITES_URL ?? "http://127.0.0.1:8000";
const model = process.env.MODEL ?? "gpt-4o-mini";

// The address and the key are all that an existing app changes.
const client = new OpenAI({ baseURL: `${server}/v1`, apiKey: process.env.KRITES_API_TOKEN });

async function ask(customer: string, question: string): Promise<void> {
  const { data: stream, response } = await client.chat.completions
    .create({
      model,
      user: customer, // Keeps each customer's generated answers apart.
      messages: [{ role: "user", content: question }],
      stream: true,
      stream_options: { include_usage: true }, // Lets Krites count what a hit saves.
    })
    .withResponse();
  process.stdout.write(`${question}\n  [${response.headers.get("x-krites-origin") ?? "model"}] `);
  for await (const chunk of stream) {
    process.stdout.write(chunk.choices[0]?.delta.content ?? "");
  }
  process.stdout.write("\n");
}

await ask("north", "How do I lock my card?");
await ask("north", "Name a river");
await ask("north", "Name a river");
await ask("south", "Name a river");
