// An HTTP service on the loopback port that it is given.
const crypto = require("node:crypto");
const http = require("node:http");
const util = require("node:util");

function items(count) {
	const item = (_, i) => ({ name: `name ${i.toString(16)}`, price: (i * i) % 997, tags: [i % 7] });

	return Array.from({ length: count }, item).sort((a, b) => a.price - b.price);
}

function answer(request, response) {
	const url = new URL(request.url, "http://localhost");
	const found = JSON.parse(JSON.stringify(items(Number(url.searchParams.get("count") ?? 50))));
	const body = util.inspect(found).replace(/[<>']/g, encodeURIComponent);

	response.setHeader("ETag", crypto.createHash("sha1").update(body).digest("hex"));
	response.end(body);
}

http.createServer(answer).listen(Number(process.argv[2]), "127.0.0.1");
