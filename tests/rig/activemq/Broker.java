import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpServer;
import jakarta.jms.*;
import java.net.InetSocketAddress;
import java.security.cert.X509Certificate;
import java.util.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.broker.*;
import org.apache.activemq.broker.region.policy.*;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.security.*;

/**
 * An ActiveMQ broker that speaks AMQP on loopback, and a JMS client of it that tests drive over
 * HTTP. Arguments: the AMQP port, the HTTP port, a user and a password.
 */
public class Broker {
  public record Item(
      String text, byte[] bytes, Map<String, String> map, Map<String, Object> properties, boolean persistent) {}

  public record Call(String destination, List<Item> messages) {}

  static final BrokerService broker = new BrokerService();
  static TransportConnector amqp;

  public static void main(String[] args) throws Exception {
    BrokerPlugin users = next -> new AbstractAuthenticationBroker(next) {
      @Override
      public SecurityContext authenticate(String user, String password, X509Certificate[] certificates) {
        if (user != null && !(user.equals(args[2]) && args[3].equals(password))) {
          throw new SecurityException("access denied");
        }
        return SecurityContext.BROKER_SECURITY_CONTEXT;
      }
    };
    broker.setPlugins(new BrokerPlugin[] {users});
    broker.setPersistent(false);
    broker.setUseJmx(false);
    broker.setAdvisorySupport(false);
    var small = new PolicyEntry();
    small.setQueue("small.>");
    small.setMemoryLimit(64 * 1024);
    small.setSendFailIfNoSpace(true);
    var policies = new PolicyMap();
    policies.setPolicyEntries(List.of(small));
    broker.setDestinationPolicy(policies);
    var openWire = broker.addConnector("tcp://127.0.0.1:0");
    var amqpUri = "amqp://127.0.0.1:" + args[0] + "?transport.transformer=jms&transport.tcpNoDelay=true";
    amqp = broker.addConnector(amqpUri);
    broker.start();

    var uri = "tcp://127.0.0.1:" + openWire.getServer().getSocketAddress().getPort();
    var connection = new ActiveMQConnectionFactory(uri).createConnection();
    connection.start();
    var session = connection.createSession(true, Session.SESSION_TRANSACTED);

    var json = new ObjectMapper();
    var http = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1])), 0);
    http.createContext("/", exchange -> {
      Object reply = List.of();
      int status = 200;
      try {
        var call = json.readValue(exchange.getRequestBody(), Call.class);
        switch (exchange.getRequestURI().getPath()) {
          case "/send" -> send(session, call);
          case "/browse" -> reply = browse(session, call);
          case "/close-amqp" -> {
            amqp.stop();
            broker.removeConnector(amqp);
          }
          case "/open-amqp" -> amqp = broker.startTransportConnector(broker.addConnector(amqpUri));
          default -> { }
        }
      } catch (Exception e) {
        status = 500;
        reply = e.toString();
      }
      exchange.sendResponseHeaders(status, 0);
      json.writeValue(exchange.getResponseBody(), reply);
      exchange.close();
    });
    http.start();
  }

  static void send(Session session, Call call) throws JMSException {
    var destination = ActiveMQDestination.createDestination(call.destination, ActiveMQDestination.QUEUE_TYPE);
    try (var producer = session.createProducer(destination)) {
      for (var item : call.messages) {
        Message message;
        if (item.bytes != null) {
          var bytes = session.createBytesMessage();
          bytes.writeBytes(item.bytes);
          message = bytes;
        } else if (item.map != null) {
          var map = session.createMapMessage();
          for (var entry : item.map.entrySet()) map.setString(entry.getKey(), entry.getValue());
          message = map;
        } else {
          message = session.createTextMessage(item.text);
        }
        if (item.properties != null) {
          for (var entry : item.properties.entrySet()) message.setObjectProperty(entry.getKey(), entry.getValue());
        }
        producer.send(message);
      }
    }
    session.commit();
  }

  static List<Item> browse(Session session, Call call) throws JMSException {
    var items = new ArrayList<Item>();
    try (var browser = session.createBrowser(session.createQueue(call.destination))) {
      for (var all = browser.getEnumeration(); all.hasMoreElements(); ) {
        var message = (Message) all.nextElement();
        var properties = new TreeMap<String, Object>();
        for (var names = message.getPropertyNames(); names.hasMoreElements(); ) {
          var name = (String) names.nextElement();
          properties.put(name, message.getStringProperty(name));
        }
        byte[] bytes = null;
        if (message instanceof BytesMessage body) {
          body.readBytes(bytes = new byte[(int) body.getBodyLength()]);
        }
        var text = message instanceof TextMessage body ? body.getText() : null;
        items.add(new Item(text, bytes, null, properties, message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT));
      }
    }
    return items;
  }
}
