import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/** A request for /leaky/1 leaks a hundredth of a megabyte, and one for /leaky/0 only makes garbage. */
public class LeakyServlet extends HttpServlet {
    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        for (int i = 0; i < Leaky.STEPS_IN_A_MEGABYTE / 100; i++) Leaky.step(request.getPathInfo().equals("/1"));
        response.getWriter().println("hello");
    }
}
