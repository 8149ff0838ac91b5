<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Only names the jars that the tests run. Nothing is built with Maven. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>activedata</groupId>
  <artifactId>storm-tests</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>storm-server</artifactId>
      <version>2.8.3</version>
      <exclusions>
        <!-- 70 MB, for Nimbus's metric store, which the tests turn off. -->
        <exclusion>
          <groupId>org.rocksdb</groupId>
          <artifactId>rocksdbjni</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
