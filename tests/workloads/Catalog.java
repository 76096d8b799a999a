import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.StringReader;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.xml.transform.TransformerException;
import javax.xml.transform.TransformerFactory;
import javax.xml.transform.stream.StreamResult;
import javax.xml.transform.stream.StreamSource;

/** An HTTP service on the loopback port that it is given, whose work is in the JDK's libraries. */
public class Catalog {
    static String items() {
        return IntStream.range(0, 200)
                .mapToObj(i -> String.format("<item price='%d'>name %x</item>", i * i % 997, i))
                .sorted()
                .collect(Collectors.joining("", "<items>", "</items>"));
    }

    static void answer(HttpExchange exchange) throws IOException {
        ByteArrayOutputStream body = new ByteArrayOutputStream();
        try {
            TransformerFactory.newInstance()
                    .newTransformer()
                    .transform(new StreamSource(new StringReader(items())), new StreamResult(body));
        } catch (TransformerException error) {
            throw new IOException(error);
        }
        exchange.sendResponseHeaders(200, body.size());
        body.writeTo(exchange.getResponseBody());
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        int port = Integer.parseInt(arguments[0]);
        HttpServer server =
                HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
        server.createContext("/", Catalog::answer);
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();
    }
}
