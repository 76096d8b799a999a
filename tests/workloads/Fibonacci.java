/** Computes for as many seconds as its argument says. */
public class Fibonacci {
    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        int sum = 0;
        while (System.nanoTime() < end) {
            sum += fibonacci(30);
        }
        System.out.println(sum);
    }
}
