// Posts a file with Java's default client, which offers an upgrade to HTTP/2: java Post.java URL FILE [NAME VALUE]...

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;

public class Post {
  public static void main(String[] arguments) throws Exception {
    var request = HttpRequest.newBuilder(URI.create(arguments[0]));
    for (int at = 2; at < arguments.length; at += 2) request.header(arguments[at], arguments[at + 1]);
    request.POST(HttpRequest.BodyPublishers.ofFile(Path.of(arguments[1])));
    System.out.write(HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofByteArray()).body());
    System.out.flush();
  }
}
